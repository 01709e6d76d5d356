# The hook checks a folder rather than the changed files, since a change to an environment can break
# an agent. To name another folder, or add --strict, set `args`.
- id: egressgate-check
  name: egressgate check
  description: Find the network errors that the API would give for environments, agents and sessions.
  language: python
  entry: egressgate check
  args: [.]
  pass_filenames: false
  files: \.(ya?ml|json|md|markdown)$
