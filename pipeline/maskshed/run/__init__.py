"""What a run does, with no Ray: plans, passes, checkpoints and the order of work.

schedule -> executor -> work_items -> plan -> shot_range -> reader -> chunks -> stages -> engine -> journal
"""
