"""What a run does, with no Ray: plans, passes, checkpoints and the order of work.

schedule -> orders -> plan -> stretch -> reader -> chunks -> stages -> journal -> assemble
"""
