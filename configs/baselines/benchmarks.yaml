# propagation beside the strongest baselines, COUQ and the ceiling.
name: baselines
datasets:
  - {name: eurosat, path: ../../data/eurosat.vit_s16_dino.parquet, initial_classes: 2, increment: 2}
  - {name: cifar100, path: ../../data/cifar100.vit_s16_dino.parquet, initial_classes: 5, increment: 3}
  - {name: cifar100_fine, path: ../../data/cifar100.vit_s16_dino.parquet, label_column: fine_label, initial_classes: 50, increment: 10}
methods:
  - propagation
  - typiclust
  - maxherding
  - nearest_mean
  - {name: couq, label: couq_kernel, head: kernel}
  - {name: oracle, head: kernel, ridge: 0.5, memory: [prototypes, random]}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
