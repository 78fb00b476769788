"""The connected components of an undirected graph that is given as (edges, 2) node indices."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from valdb.structure.arrays import IntArray


def label_components(node_count: int, edges: IntArray) -> IntArray:
    """Return the component of each node. Components are numbered in order of their first node."""
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(node_count,) * 2)
    return connected_components(graph, directed=False)[1]


def list_components(node_count: int, edges: IntArray) -> list[IntArray]:
    """Return the sorted nodes of each component."""
    labels = label_components(node_count, edges)
    nodes: IntArray = np.argsort(labels, kind="stable")
    return np.split(nodes, np.bincount(labels).cumsum())[:-1]
