"""Run a command beside a real two-node Ray cluster on 127.0.0.1: python cluster.py PORT COMMAND..."""

import subprocess
import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    head = {**node, "include_dashboard": False, "gcs_server_port": int(sys.argv[1])}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        cluster.add_node(**node)
        cluster.wait_for_nodes()
        sys.exit(subprocess.run(sys.argv[2:]).returncode)
    finally:
        cluster.shutdown()
