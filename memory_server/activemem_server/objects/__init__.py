"""The verbs and questions about objects."""
