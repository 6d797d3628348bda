"""Sends episodes to an MQTT broker or a webhook."""
