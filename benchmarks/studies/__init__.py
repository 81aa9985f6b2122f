"""The studies of the UniTraj paper, at a size that two cores allow."""
