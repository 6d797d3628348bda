"""Light fields: new views of a scene from recorded ones."""
