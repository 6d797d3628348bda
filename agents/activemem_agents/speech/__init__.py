"""Push to talk: matches a short recording against the labels and commands that could have been meant."""
