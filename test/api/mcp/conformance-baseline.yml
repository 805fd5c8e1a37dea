# The checks of the official suite that a server with only its own tools cannot meet. One that passes fails the run too.
server:
  # These call the suite's sample tool `test_missing_capability`.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  # These list prompts and resources, which the server does not declare.
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
