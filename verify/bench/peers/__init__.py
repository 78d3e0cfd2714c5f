"""What our kernels are measured against. A PlanPeer runs on either device, and the others on a GPU."""

from verify.bench.peers.base import GpuPeer, Peer
from verify.bench.peers.libraries import CupyPeer, TorchPeer, TritonPeer, XlaPeer
from verify.bench.peers.native import CubPeer, DeviceCopy
from verify.bench.peers.plans import PlanPeer, compile_peer, one_launch, without_launches
from verify.bench.workloads import Workload, same_first_result, same_results

__all__ = [
    "CubPeer",
    "CupyPeer",
    "DeviceCopy",
    "GpuPeer",
    "Peer",
    "PlanPeer",
    "TorchPeer",
    "TritonPeer",
    "Workload",
    "XlaPeer",
    "compile_peer",
    "one_launch",
    "same_first_result",
    "same_results",
    "without_launches",
]
