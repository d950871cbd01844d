"""A real Ray cluster that talks to nothing but this machine."""

import os
from contextlib import contextmanager
from unittest import mock

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes Ray use 127.0.0.1 on every platform.
}
NODE = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}


@contextmanager
def two_nodes():
    # Even with reporting off, the dashboard's process would ask cloud metadata servers where it is.
    with (
        mock.patch.dict(os.environ, SETTINGS),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        import ray
        from ray.cluster_utils import Cluster

        nodes = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
        try:
            nodes.add_node(**NODE)
            ray.init(address=nodes.address, _node_ip_address="127.0.0.1", log_to_driver=False)
            assert [own["NodeManagerAddress"] for own in ray.nodes()] == ["127.0.0.1"] * 2
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()
