"""The same workloads in PyTorch. `wrap` is the identity (eager) or `torch.compile`."""

import os

import numpy as np
import specs
import torch
import torch.nn.functional as F

ON_GPU = "BENCH_GPU" in os.environ
if ON_GPU:
    # No default device is set, since that would slow every call of PyTorch's.
    torch.backends.cudnn.allow_tf32 = False  # It would change the results.
    torch.backends.cudnn.benchmark = True


def _placed(tensors):
    """A step's inputs are copied to the GPU in each step, as the other engines' are."""
    return [t.cuda() for t in tensors] if ON_GPU else tensors


def _tensors(arrays):
    def convert(a):
        t = torch.from_numpy(a)
        return t.long() if a.dtype == np.int32 else t

    return [convert(a) for a in arrays]


def _kernels(weights):
    last = torch.channels_last
    return [
        w.permute(3, 2, 0, 1).contiguous(memory_format=last) if w.ndim == 4 else w
        for w in _placed(_tensors(weights))
    ]


def _train(wrap, loss, spec, sgd_rate=None):
    p, data, loss = [w.requires_grad_() for w in _kernels(spec[0])], _tensors(spec[1]), wrap(loss)
    opt = (
        torch.optim.SGD(p, sgd_rate)
        if sgd_rate
        else torch.optim.Adam(p, specs.ADAM_RATE, fused=True)
    )

    def step():
        opt.zero_grad()
        value = loss(p, *_placed(data))
        value.backward()
        opt.step()
        return value.item()

    return step


def _dense(p, x, activation):
    for w, b in zip(p[:-2:2], p[1:-2:2], strict=True):
        x = activation(torch.addmm(b, x, w))
    return torch.addmm(p[-1], x, p[-2])


def _conv(x, k, b, stride=1):
    return F.conv2d(x, k, b, stride, k.shape[2] // 2)


def tiny(wrap):
    f, (x,) = wrap(lambda x: (x * 2 + 1).sum()), specs.tiny()[1]
    if ON_GPU:
        return lambda: f(torch.from_numpy(x).cuda()).item()
    return lambda: f(torch.from_numpy(x)).item()


def softmax(wrap):
    return _train(
        wrap,
        lambda p, x, y: F.cross_entropy(_dense(p, x, None), y),
        specs.softmax(),
        specs.SGD_RATE,
    )


def mlp(wrap):
    return _train(wrap, lambda p, x, y: F.cross_entropy(_dense(p, x, F.relu), y), specs.mlp())


def cnn(wrap):
    def loss(p, x, y):
        x = F.max_pool2d(F.relu(_conv(x.permute(0, 3, 1, 2), *p[:2])), 2)
        x = F.max_pool2d(F.relu(_conv(x, *p[2:4])), 2)
        return F.cross_entropy(_dense(p[4:], x.permute(0, 2, 3, 1).flatten(1), F.relu), y)

    return _train(wrap, loss, specs.cnn())


def lstm(wrap):
    @wrap
    def cell(w, b, x, h, c):
        i, f, g, o = torch.addmm(b, torch.cat([x, h], 1), w).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def loss(p, xs, y):
        h = c = xs.new_zeros(xs.shape[1], len(p[2]))
        for x in xs:
            h, c = cell(p[0], p[1], x, h, c)
        return F.cross_entropy(h @ p[2], y)

    return _train(lambda f: f, loss, specs.lstm())


def pinn(wrap):
    """Always eager: torch.compile has no double backward."""

    def loss(p, x, t):
        x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
        u = _dense(p, torch.cat([x, t], 1), torch.tanh)
        u_x, u_t = torch.autograd.grad(u.sum(), [x, t], create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        return ((u_t + u * u_x - 0.01 * u_xx) ** 2 + (u + torch.sin(np.pi * x)) ** 2).mean()

    return _train(lambda f: f, loss, specs.pinn())


def transformer(wrap):
    def loss(p, tokens, y):
        (batch, length), width = tokens.shape, p[0].shape[1]
        x = (F.embedding(tokens, p[0]) + p[1]).reshape(-1, width)
        for i in range(2, len(p), 4):
            qkv, out, up, down = p[i : i + 4]
            q, k, v = (
                (F.layer_norm(x, [width]) @ qkv)
                .view(batch, length, 3, specs.HEADS, -1)
                .permute(2, 0, 3, 1, 4)
            )
            x = (
                x
                + F.scaled_dot_product_attention(q, k, v, is_causal=True)
                .transpose(1, 2)
                .reshape(-1, width)
                @ out
            )
            h = F.layer_norm(x, [width]) @ up
            x = x + (h * torch.sigmoid(1.702 * h)) @ down
        return F.cross_entropy(F.layer_norm(x, [width]) @ p[0].T, y.reshape(-1))

    return _train(wrap, loss, specs.transformer())


def embedding(wrap):
    """Always eager: torch.compile has no sparse gradients."""

    def loss(p, centre, context, labels):
        z = (
            F.embedding(centre, p[0], sparse=True)[:, None]
            * F.embedding(context, p[1], sparse=True)
        ).sum(2)
        return F.binary_cross_entropy_with_logits(z, labels)

    return _train(lambda f: f, loss, specs.embedding(), specs.EMBEDDING_RATE)


def wave(wrap):
    state = _placed(_tensors(specs.wave()[0]))

    @wrap
    def update(u, v):
        p = F.pad(u, (1, 1, 1, 1))
        new_v = v + 0.03 * (
            p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u - 0.04 * v
        )
        return u + 0.03 * v, new_v, (new_v * new_v).mean()

    def step():
        state[0], state[1], value = update(*state)
        if ON_GPU:  # A CUDA graph's next run overwrites its outputs.
            state[:] = [x.clone() for x in state]
        return value.item()

    return step


def resnet(wrap):
    weights, data = specs.resnet()
    weights, image = _kernels(weights), _tensors(data)[0].permute(0, 3, 1, 2)

    @wrap
    def forward(x):
        p = iter(weights)
        x = F.max_pool2d(F.relu(_conv(x, next(p), next(p), 2)), 2)
        for stride in specs.RESNET_STRIDES:
            y = _conv(F.relu(_conv(x, next(p), next(p), stride)), next(p), next(p))
            x = F.relu(y + (_conv(x, next(p), next(p), stride) if stride > 1 else x))
        return (x.mean((2, 3)) @ next(p)).abs().mean()

    return torch.no_grad()(lambda: forward(*_placed([image])).item())
