# One list for three paths: the sandbox, the web tools and the MCP connector.
name: research
config:
  type: cloud
  networking:
    type: limited
    allowed_hosts:
      - api.example.com
      - docs.example.com
      - "*.docs.example.com" # a tool's domain covers its subdomains, but an entry here does not
      - example.org
      - "*.example.org"
      - mcp.example.net
