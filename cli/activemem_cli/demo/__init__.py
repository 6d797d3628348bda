"""The demo: a rendered story, played through a private memory and the real agents."""
