vocabulary: 10
width: 16
learning_rate: 0.05
