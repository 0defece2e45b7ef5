"""The columns of questions, from any format's records: answers, and features for each token."""
