"""Learn to balance a pole on a cart, by policy gradients (REINFORCE).

The simulation is part of the graph, so one call plays a batch of episodes and learns from them.

    headrace run examples/cart_pole.py
"""

import math

import command_line
import layers
import tensorflow as tf

SEED = 1
STEPS = 150
EPISODES = 32
MAX_TICKS = 200
DISCOUNT = 0.98
LEARNING_RATE = 2e-2

# In metres, kilograms, seconds and radians.
GRAVITY = 9.8
CART_MASS = 1.0
POLE_MASS = 0.1
HALF_POLE = 0.5
PUSH = 10.0
TICK = 0.02
MAX_POSITION = 2.4
MAX_ANGLE = math.radians(12)


def advance(state, push_right):
    """Each cart's position, speed, angle and spin, one tick later."""
    _, speed, angle, spin = tf.unstack(state, axis=1)
    sin, cos, mass = tf.sin(angle), tf.cos(angle), CART_MASS + POLE_MASS
    drive = (tf.where(push_right, PUSH, -PUSH) + POLE_MASS * HALF_POLE * spin**2 * sin) / mass
    spin_rate = (GRAVITY * sin - drive * cos) / (HALF_POLE * (4 / 3 - POLE_MASS / mass * cos**2))
    speed_rate = drive - POLE_MASS / mass * HALF_POLE * spin_rate * cos
    return state + TICK * tf.stack([speed, speed_rate, spin, spin_rate], axis=1)


def is_balanced(state):
    return (tf.abs(state[:, 0]) < MAX_POSITION) & (tf.abs(state[:, 2]) < MAX_ANGLE)


class Agent(tf.Module):
    def __init__(self):
        super().__init__()
        self.policy = layers.Perceptron(4, 16, 1)
        self.optimizer = tf.compat.v1.train.AdamOptimizer(LEARNING_RATE)

    @tf.function
    def play(self):
        """The log-probability and the reward of each move, by tick and episode."""
        # The ticks that are never played stay zero.
        log_probabilities = tf.TensorArray(tf.float32, MAX_TICKS, element_shape=[EPISODES])
        rewards = tf.TensorArray(tf.float32, MAX_TICKS, element_shape=[EPISODES])
        state = tf.random.uniform([EPISODES, 4], -0.05, 0.05)
        playing = tf.fill([EPISODES], True)
        for tick in tf.range(MAX_TICKS):
            logits = self.policy(state)[:, 0]
            push_right = tf.random.uniform([EPISODES]) < tf.sigmoid(logits)
            chosen = tf.math.log_sigmoid(tf.where(push_right, logits, -logits))
            log_probabilities = log_probabilities.write(tick, chosen)
            rewards = rewards.write(tick, tf.cast(playing, tf.float32))
            state = tf.stop_gradient(tf.where(playing[:, None], advance(state, push_right), state))
            playing &= is_balanced(state)
            if not tf.reduce_any(playing):
                break
        return log_probabilities.stack(), rewards.stack()

    @tf.function
    def train_step(self):
        with tf.GradientTape() as tape:
            log_probabilities, rewards = self.play()
            returns = tf.scan(lambda later, now: now + DISCOUNT * later, rewards, reverse=True)
            advantages = rewards * (returns - tf.reduce_mean(returns, axis=1, keepdims=True))
            loss = -tf.reduce_sum(advantages * log_probabilities) / tf.reduce_sum(rewards)
        layers.descend(self.optimizer, tape, loss, self.policy)
        return mean_ticks(rewards)


def mean_ticks(rewards):
    return tf.reduce_sum(rewards) / EPISODES


def main():
    steps = command_line.parser(__doc__, STEPS).parse_args().steps
    tf.random.set_seed(SEED)
    agent = Agent()
    before = mean_ticks(agent.play()[1])
    for step in range(1, steps + 1):
        command_line.report(step, steps, "ticks balanced", agent.train_step())
    after = mean_ticks(agent.play()[1])
    print(f"Ticks balanced, out of {MAX_TICKS}: {after:.1f} (untrained: {before:.1f})")


if __name__ == "__main__":
    main()
