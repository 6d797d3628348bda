"""Light fields: new views of a scene from recorded ones. A library for the command; no agent runs."""
