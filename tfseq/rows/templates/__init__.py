"""One row from several columns, or from the turns of a chat."""
