"""`tf.contrib.training`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    GreedyLoadBalancingStrategy="contrib.training.placement",
    HParams="contrib.training.hparams",
    RandomStrategy="contrib.training.placement",
    StopAfterNEvalsHook="contrib.training.loops",
    SummaryAtEndHook="contrib.training.loops",
    add_gradients_summaries="contrib.slim.train_ops",
    bucket="contrib.training.buckets",
    bucket_by_sequence_length="contrib.training.buckets",
    byte_size_load_fn="contrib.training.placement",
    checkpoints_iterator="saving.checkpoints.latest",
    clip_gradient_norms="contrib.slim.train_ops",
    clip_gradient_norms_fn="contrib.slim.train_ops",
    create_train_op="contrib.slim.train_ops:transformed_train_op",
    evaluate_once="contrib.training.loops",
    evaluate_repeatedly="contrib.training.loops",
    get_or_create_eval_step="contrib.training.loops",
    multiply_gradients="contrib.slim.train_ops",
    parse_values="contrib.training.hparams",
    train="contrib.training.loops",
    wait_for_new_checkpoint="saving.checkpoints.latest",
)
