"""From a graph to a schedule, and from traced primitives to loop nests and a memory plan."""
