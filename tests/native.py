"""A look inside a session, to tell compiled runs from interpreted ones."""


def runners(session):
    return [runner for call in session._calls.values() for runner in call.plan.runners]


def compiled_variants(session):
    variants = (v for runner in runners(session) for v in getattr(runner, "variants", {}).values())
    return [variant.compiled for variant in variants if variant.compiled]


def ran_natively(session):
    """Whether every step that the session has run was one native call."""
    one_stage = all(len(call.plan.runners) <= 1 for call in session._calls.values())
    return one_stage and all(
        hasattr(runner, "variants") and all(v.compiled for v in runner.variants.values())
        for runner in runners(session)
    )
