"""What every stage needs: settings, files and lines, ragged operations, logging, progress."""
