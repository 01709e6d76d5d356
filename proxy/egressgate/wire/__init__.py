"""What the bytes on a connection mean. No I/O and no policy: both ways in share this."""
