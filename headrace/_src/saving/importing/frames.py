"""Finding TF1's loops. The nodes between a loop's Enters and its Exits are a frame.

Each frame becomes one LOOP node of the frame around it, which its Exits take their values from.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from headrace._src.saving.importing.nodes import LOOP, BadGraphError, Edge, Node, in_order

MAX_NESTING = 48

OLD_TYPES = {
    f"Ref{name}": name for name in ("Enter", "Exit", "Identity", "Merge", "NextIteration", "Switch")
} | {"StackPush": "StackPushV2", "StackPop": "StackPopV2", "Variable": "VariableV2"}


@dataclass(eq=False)
class Frame:
    parent: Frame | None = None
    loop: Node | None = None
    nodes: list[Node] = field(default_factory=list)
    entries: list[Node] = field(default_factory=list)
    """The nodes of the parent that are used in here."""
    merges: list[Node] = field(default_factory=list)
    """One for each loop variable. Its inputs are the first value and the next."""
    condition: Node | None = None
    children: dict[bytes, Frame] = field(default_factory=dict)

    def lineage(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def child(self, enter: Node) -> Frame:
        name = enter.attrs["frame_name"].s if "frame_name" in enter.attrs else b""
        if name not in self.children:
            if len(list(self.lineage())) > MAX_NESTING:
                raise too_deep()
            frame = self.children[name] = Frame(self)
            frame.loop = Node(enter.name.rpartition("/")[0] or "while", LOOP, frame=self)
            frame.loop.detail = frame
            self.nodes.append(frame.loop)
        return self.children[name]


def too_deep() -> BadGraphError:
    return BadGraphError(f"Loops, branches and calls are nested more than {MAX_NESTING} deep.")


def sources(node: Node) -> list[Node]:
    """The nodes that `node` waits for within one iteration."""
    inputs = node.inputs
    if node.op == "Merge":
        inputs = [edge for edge in inputs if edge.node.op != "NextIteration"]
    entries = node.detail.entries if node.op == LOOP else []
    return [*(edge.node for edge in inputs), *node.controls, *entries]


def find_frames(all_nodes: Iterable[Node]) -> Frame:
    """The outermost frame."""
    root, nodes = Frame(), list(all_nodes)
    for node in nodes:
        node.was, node.op = node.op, OLD_TYPES.get(node.op, node.op)
    for node in in_order(nodes, sources):
        _place(node, root)
    for node in nodes:
        if node.op == "Exit" and not node.fault:
            _link_exit(node)
    return root


def _place(node: Node, root: Frame) -> None:
    given = {x.frame.child(x) if x.op == "Enter" else x.frame for x in sources(node)}
    frame = max(given, key=lambda each: len(list(each.lineage())), default=root)
    if not given <= set(frame.lineage()) or (node.op == "Exit" and frame is root):
        node.fault, node.inputs, node.controls = "its inputs are in different loops", [], []
        frame = root
    for source in sources(node):
        for inner in frame.lineage():
            if inner.parent is source.frame:
                inner.entries.append(source)
    if node.op == "LoopCond":
        frame.condition = node
    elif node.op == "Merge" and len(sources(node)) - len(node.controls) < len(node.inputs):
        _add_variable(node, frame)
    node.frame = frame.parent if node.op == "Exit" and not node.fault else frame
    node.frame.nodes.append(node)


def _add_variable(merge: Node, frame: Frame) -> None:
    merge.inputs.sort(key=lambda edge: edge.node.op == "NextIteration")
    if [edge.node.op for edge in merge.inputs] != ["Enter", "NextIteration"]:
        raise merge.error("a loop's Merge must have one Enter and one NextIteration")
    frame.merges.append(merge)


def _link_exit(node: Node) -> None:
    switch = node.inputs[0].node
    merge = switch.inputs[0].node if switch.op == "Switch" and not switch.fault else switch
    frame: Frame = switch.frame
    if merge in frame.merges and node.inputs[0].output == 0 and frame.loop is not None:
        node.inputs, node.controls = [Edge(frame.loop, frame.merges.index(merge))], []
    else:
        node.fault, node.inputs, node.controls = "it does not end a loop variable", [], []
