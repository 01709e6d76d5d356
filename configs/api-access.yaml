# An agent that calls one API, reads from a CDN, and installs packages.
name: api-access
config:
  type: cloud
  networking:
    type: limited
    allowed_hosts:
      - api.example.com
      - example.com
      - "*.cdn.example.com" # subdomains at any depth, but not cdn.example.com itself
    allow_package_managers: true
