# The same on Caltech-101, on which no default was chosen. Leave out its background folder.
name: untuned
datasets:
  - {name: caltech101, path: ../../data/caltech101, max_per_class: 80, initial_classes: 51, increment: 10, full_pools: true}
backbones:
  - {name: vit_small_patch16_224.dino, image_size: 128, precision: bfloat16}
methods:
  - propagation
  - typiclust
  - maxherding
  - nearest_mean
  - {name: couq, label: couq_kernel, head: kernel}
  - {name: oracle, head: kernel, ridge: 0.5, memory: [prototypes, random]}
budgets: [20]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
