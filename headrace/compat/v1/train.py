"""`tf.compat.v1.train`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.global_step import (
    assert_global_step as assert_global_step,
    create_global_step as create_global_step,
    get_global_step as get_global_step,
    get_or_create_global_step as get_or_create_global_step,
    global_step as global_step,
)
from headrace._src.library.moving_averages import (
    ExponentialMovingAverage as ExponentialMovingAverage,
)
from headrace._src.library.optimizer import Optimizer as Optimizer
from headrace._src.library.optimizers import (
    AdadeltaOptimizer as AdadeltaOptimizer,
    AdagradOptimizer as AdagradOptimizer,
    AdamOptimizer as AdamOptimizer,
    FtrlOptimizer as FtrlOptimizer,
    GradientDescentOptimizer as GradientDescentOptimizer,
    MomentumOptimizer as MomentumOptimizer,
    RMSPropOptimizer as RMSPropOptimizer,
)
from headrace._src.library.schedules import (
    cosine_decay as cosine_decay,
    cosine_decay_restarts as cosine_decay_restarts,
    exponential_decay as exponential_decay,
    inverse_time_decay as inverse_time_decay,
    linear_cosine_decay as linear_cosine_decay,
    natural_exp_decay as natural_exp_decay,
    noisy_linear_cosine_decay as noisy_linear_cosine_decay,
    piecewise_constant as piecewise_constant,
    piecewise_constant as piecewise_constant_decay,
    polynomial_decay as polynomial_decay,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    AdagradDAOptimizer="library.proximal_optimizers",
    BytesList="formats.example",
    Checkpoint="saving.checkpoints.checkpoint:CheckpointV1",
    CheckpointManager="saving.checkpoints.manager",
    CheckpointOptions="saving.checkpoints.checkpoint",
    Example="formats.example",
    Feature="formats.example",
    FeatureList="formats.example",
    FeatureLists="formats.example",
    Features="formats.example",
    FloatList="formats.example",
    Int64List="formats.example",
    NewCheckpointReader="saving.checkpoints.reading",
    ProximalAdagradOptimizer="library.proximal_optimizers",
    ProximalGradientDescentOptimizer="library.proximal_optimizers",
    Saver="saving.checkpoints.saver",
    SaverDef="formats.meta_graph",
    SequenceExample="formats.example",
    VocabInfo="saving.checkpoints.warm_starts",
    checkpoint_exists="saving.checkpoints.state",
    checkpoints_iterator="saving.checkpoints.latest",
    export_meta_graph="saving.meta_graphs",
    generate_checkpoint_state_proto="saving.checkpoints.state",
    get_checkpoint_mtimes="saving.checkpoints.state",
    get_checkpoint_state="saving.checkpoints.state",
    import_meta_graph="saving.meta_import",
    init_from_checkpoint="saving.checkpoints.warm_starts",
    latest_checkpoint="saving.checkpoints.latest",
    list_variables="saving.checkpoints.reading",
    load_checkpoint="saving.checkpoints.reading",
    load_variable="saving.checkpoints.reading",
    remove_checkpoint="saving.checkpoints.state",
    summary_iterator="formats.event_files",
    update_checkpoint_state="saving.checkpoints.state",
    warm_start="saving.checkpoints.warm_starts",
    write_graph="saving.graph_io",
)
