"""What a request must pass before its route runs: limits on connections, checks of its fields, and queues."""
