"""A look inside a session, to tell compiled runs from interpreted ones."""


def runners(session):
    return [runner for call in session._calls.values() for runner in call.plan.runners]


def compiled_variants(session):
    variants = (v for runner in runners(session) for v in getattr(runner, "variants", {}).values())
    return [variant.compiled for variant in variants if variant.compiled]


def ran_natively(session):
    """Whether every step that the session has run was one native call."""
    one_stage = all(len(call.plan.runners) <= 1 for call in session._calls.values())
    return one_stage and compiled_every_stage(session)


def compiled_every_stage(session):
    return all(
        hasattr(runner, "variants") and all(v.compiled for v in runner.variants.values())
        for runner in runners(session)
    )


def last_step(session):
    """The loop nests and memory plan that the session compiled last."""
    return compiled_variants(session)[-1]._executable.step


def kernels_of(session):
    tasks = last_step(session).tasks if compiled_variants(session) else []
    return [task for task in tasks if hasattr(task, "stores")]
