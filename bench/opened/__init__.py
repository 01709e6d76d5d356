"""Opened TLS, beside stock mitmproxy and Squid with ssl-bump."""
