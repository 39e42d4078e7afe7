import path from 'node:path';

export const JITI = path.resolve(__dirname, '../../node_modules/.bin/jiti');
