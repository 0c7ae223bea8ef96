"""Simple generated assets that stand in for RoboCasa's 10 GB download.

RoboCasa's task code, layouts and styles run on them unchanged. The appliances and objects are not
RoboCasa's, so a result on stand-ins is not a RoboCasa365 score.
"""
