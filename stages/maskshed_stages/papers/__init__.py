"""The methods as published.

"The thesis" is Yurick 2006: `region-crf` is its chapters 3 and 4, and `pixel-crf` its baseline in 5.4.
`pixel-map` is Khan and Shah 2001. docs/papers.md lists where and why they depart from the texts.
"""
