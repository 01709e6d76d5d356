"""`web_fetch` and `web_search` under the API's rules, for programs that run them themselves."""
