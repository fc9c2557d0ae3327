def ran_natively(session):
    """Whether every step that the session has run was one native call."""
    return all(
        len(c.plan.stages) <= 1 and all(s.native for s in c.plan.stages)
        for c in session._calls.values()
    )
