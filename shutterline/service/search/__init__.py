"""Search as the API and the console offer it. Every answer leaves out hidden photos and unsearchable listings."""
