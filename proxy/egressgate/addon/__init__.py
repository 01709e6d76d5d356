"""The gate as a mitmproxy addon: hooks, and the engine layers that they stand on."""
