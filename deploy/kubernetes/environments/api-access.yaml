# A sandbox gets this by a token made with `--environment api-access`.
name: api-access
config:
  type: cloud
  networking:
    type: limited
    allowed_hosts: [api.example.com]
    allow_package_managers: true
