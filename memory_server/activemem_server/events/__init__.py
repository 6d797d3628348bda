"""Subscriptions: which changes each subscriber gets, and in what order."""
