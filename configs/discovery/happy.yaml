# Continual category discovery on CIFAR-100 as in Happy (Ma et al., NeurIPS 2024): 50 labelled
# classes, then five stages of 10, with 400 images of each new class and 25 of each earlier one.
name: happy
datasets:
  - {name: cifar100_fine, builtin: cifar100_fine, protocol: discovery, initial_classes: 50, increment: 10}
methods:
  - propagation
  - {name: propagation, label: count_known, new_classes: 10}
  - {name: propagation, label: statistics_only, new_classes: 10, buffer: 0}
  - {name: nearest_mean, clusters: 10}
  - {name: nearest_mean, label: nearest_mean_even, clusters: 10, even_classes: true, sharpness: 30, steps: 20}
  - {name: couq_unsupervised, head: kernel, clusters: 10}
budgets: 0
seeds: [0, 1, 2, 3, 4]
