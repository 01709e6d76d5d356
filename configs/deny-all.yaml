# No host at all. Every attempt is still refused with a 403, and logged.
name: deny-all
config:
  type: cloud
  networking:
    type: limited
