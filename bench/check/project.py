"""A project folder with a known number of errors."""

import json
from pathlib import Path

TEAM = 10  # one agent in ten leads the nine after it, and has a deployment and a session
FAULTY = 50  # one agent in fifty lists a domain that the environment does not

_AGENT = """\
---
name: agent-{number}
model: claude-opus-5-5
tools:
  - type: agent_toolset_20260401
    configs:
      - {{name: web_fetch, allowed_domains: {domains}, max_content_tokens: 50000}}
      - {{name: web_search, allowed_domains: {domains}}}
  - {{type: mcp_toolset, mcp_server_name: tracker}}
mcp_servers:
  - {{type: url, name: tracker, url: "https://mcp.example.com/mcp"}}
multiagent: {multiagent}
---
{prompt}
"""


def write_project(folder: Path, agents: int) -> int:
    """Returns the number of errors that `check` has to find."""
    for name in ("agents", "deployments", "sessions"):
        (folder / name).mkdir()
    hosts = ["mcp.example.com", "*.example.org", *(f"*.t{n}.example.com" for n in range(agents))]
    environment = {"config": {"networking": {"type": "limited", "allowed_hosts": hosts}}}
    (folder / "environment.json").write_text(json.dumps(environment, indent=2))
    locked = {f"./agents/{n}.md": {"kind": "agent", "id": f"agent_{n}"} for n in range(agents)}
    (folder / "claude-lock.json").write_text(json.dumps({"version": 1, "resources": locked}))

    for number in range(agents):
        domains = [*(f"d{n}.example.org" for n in range(7)), f"docs.t{number}.example.com"]
        domains += ["example.net"] * (number % FAULTY == 0)
        team = [] if number % TEAM else range(number + 1, min(number + TEAM, agents))
        roster = [f"./{n}.md" if n % 2 else f"agent_{n}" for n in team]
        text = _AGENT.format(
            number=number,
            domains=json.dumps(domains),
            multiagent=json.dumps({"type": "coordinator", "agents": roster} if roster else None),
            prompt="Answer the question, and cite what you read.\n" * 40,
        )
        (folder / f"agents/{number}.md").write_text(text)
        if number % TEAM == 0:
            use = f"agent: agent_{number}\nenvironment_id: ../environment.json\n"
            (folder / f"deployments/{number}.yaml").write_text(use)
            (folder / f"sessions/{number}.yaml").write_text(use)
    return 2 * len(range(0, agents, FAULTY))
