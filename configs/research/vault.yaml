# The sandbox holds a placeholder, which becomes the secret only in headers sent to this host.
credentials:
  - auth:
      type: environment_variable
      secret_name: EXAMPLE_API_KEY
      secret_value_env: EXAMPLE_API_KEY
      networking: {type: limited, allowed_hosts: [api.example.com]}
      injection_location: {header: true}
