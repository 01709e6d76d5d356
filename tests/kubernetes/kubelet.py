"""What a kubelet would give a pod's one container, with a folder standing in for its root."""

import tempfile
from base64 import b64decode
from pathlib import Path


class Container:
    def __init__(self, objects, namespace, pod_spec, root):
        [self.spec] = pod_spec["containers"]
        self.root = root
        self._namespace = namespace
        self._volumes = {x["name"]: x for x in pod_spec["volumes"]}
        self.variables = {}
        for source in self.spec.get("envFrom", []):
            secret = objects["Secret", namespace, source["secretRef"]["name"]]
            self.variables |= {name: x.decode() for name, x in files_of(secret).items()}
        self.variables |= {x["name"]: x["value"] for x in self.spec.get("env", [])}
        self.sync(objects)

    def sync(self, objects):
        for mount in self.spec["volumeMounts"]:
            assert "subPath" not in mount, "it would never be updated"
            volume, files = self._volumes[mount["name"]], {}
            if secret := volume.get("secret"):
                files = files_of(objects["Secret", self._namespace, secret["secretName"]])
            elif config := volume.get("configMap"):
                files = files_of(objects["ConfigMap", self._namespace, config["name"]])
            _project(files, Path(f"{self.root}{mount['mountPath']}"))

    def outside(self, text):
        """An argument or a variable, with its paths moved under the root."""
        return text.replace("/etc/egressgate", f"{self.root}/etc/egressgate")


def files_of(source):
    if source["kind"] == "Secret":
        return {name: b64decode(x) for name, x in source["data"].items()}
    binary = {name: b64decode(x) for name, x in source.get("binaryData", {}).items()}
    return binary | {name: x.encode() for name, x in source["data"].items()}


def _project(files, folder):
    """Each name links through `..data`, which one rename points at a new hidden folder."""
    folder.mkdir(parents=True, exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, content in files.items():
        (version / name).write_bytes(content)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    for link in folder.iterdir():
        if not link.exists():
            link.unlink()
