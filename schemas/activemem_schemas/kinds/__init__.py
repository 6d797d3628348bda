"""The built-in kinds of document, a module for each subject."""
