"""Runs torch.fx's CapabilityBasedPartitioner, in the rivals' Python, on a graph given as JSON.

Each node arrives as [is_supported, producers]. Only the partitioner is timed.
"""

import json
import signal
import sys
import time

import torch
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support


def main() -> None:
    request = json.load(sys.stdin)
    graph = torch.fx.Graph()
    start, nodes = graph.placeholder("x"), []
    for is_supported, producers in request["nodes"]:
        operands = [nodes[producer] for producer in producers] or [start]
        nodes.append(graph.call_function(torch.stack if is_supported else torch.cat, (operands,)))
    graph.output([node for node in nodes if not node.users])
    module = torch.fx.GraphModule(torch.nn.Module(), graph)
    support = create_op_support(lambda _, node: node.target is torch.stack)

    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, request["seconds"])
    started = time.process_time()
    try:
        partitioner = CapabilityBasedPartitioner(module, support, allows_single_node_partition=True)
        regions = len(partitioner.propose_partitions())
    except KeyboardInterrupt:
        regions = None
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(json.dumps({"regions": regions, "seconds": time.process_time() - started}))


if __name__ == "__main__":
    main()
