"""Videos to feature files, and other tools' feature files."""
