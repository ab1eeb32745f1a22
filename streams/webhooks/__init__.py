"""Webhooks: the stage queues events in Redis, and its job posts them to the site."""
