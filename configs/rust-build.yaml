# Builds Rust. Narrower than allow_package_managers, which also opens GitHub, GitLab and Bitbucket:
# places where an agent can push data as well as fetch it.
name: rust-build
config:
  type: cloud
  networking:
    type: limited
    allowed_hosts:
      - index.crates.io
      - static.crates.io
      - static.rust-lang.org
