# happy.yaml at half scale, on 300 embeddings a class: 200 arrive with the class, 12 join each
# later pool, and 50 are for testing.
name: half
datasets:
  - name: cifar100_fine
    path: ../../data/cifar100.vit_s16_dino.parquet
    label_column: fine_label
    protocol: discovery
    initial_classes: 50
    increment: 10
    test_share: 0.1667
    old_per_class: 12
methods:
  - propagation
  - {name: propagation, label: count_known, new_classes: 10}
  - {name: propagation, label: statistics_only, new_classes: 10, buffer: 0}
  - {name: nearest_mean, clusters: 10}
  - {name: nearest_mean, label: nearest_mean_even, clusters: 10, even_classes: true, sharpness: 30, steps: 20}
  - {name: couq_unsupervised, head: kernel, clusters: 10}
budgets: 0
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
