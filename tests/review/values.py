"""Resources as the API spells them, in few words."""

from tests.support.agent_values import only


def environment(*hosts, name="env", **switches):
    networking = {"type": "limited", "allowed_hosts": list(hosts), **switches}
    return {"name": name, "config": {"networking": networking}}


def fetching(*domains, **more):
    return {"tools": only("web_fetch", allowed_domains=list(domains) or None), **more}


def leading(*agents, kind="coordinator"):
    member = {"type": "enabled", "predefined_agents": list(agents)}
    roster = {"agents": list(agents)} if kind == "coordinator" else {"workflows": member}
    return {"multiagent": {"type": kind, **roster}}


def using(agent="./agent.json", environment_id="./env.json", **more):
    return {"agent": agent, "environment_id": environment_id, **more}


def vault(*hosts, **more):
    auth = {"type": "environment_variable", "secret_name": "KEY", "secret_value": "hunter2hunter2"}
    networking = {"type": "limited", "allowed_hosts": list(hosts)}
    return {"credentials": [{"auth": {**auth, "networking": networking}, **more}]}


def assert_each_has(messages, *parts):
    assert len(messages) == len(parts), messages
    for message, part in zip(messages, parts, strict=True):
        assert part in message
