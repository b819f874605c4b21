"""The experiments of Yurick 2006, chapter 5, and of Khan and Shah 2001, section 4. See docs/papers.md."""
